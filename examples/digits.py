"""Classify 8x8 images of digits with an MLP, and print the class probabilities of one image.

The data is Optical Recognition of Handwritten Digits, by Alpaydin and Kaynak (1998),
as bundled with scikit-learn.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import microgrift as mg

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X, y, random_state=0, stratify=y)

model = mg.MLP(64, [64, 10], "relu", seed=0)
mg.fit(model, X, y, loss=mg.cross_entropy, epochs=100, seed=0)
accuracy = np.mean(model.classify(X_test) == y_test)
print(f"test accuracy: {accuracy:.1%}\n")

for row in X_test[0].reshape(8, 8):
    print("".join(" .:*#"[int(pixel) // 4] * 2 for pixel in row))
for digit, probability in enumerate(model(X_test[0]).softmax().data):
    print(f"{digit}: {probability:.3f}")
