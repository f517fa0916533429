"""A network with two convolutional layers, which classifies 8x8 images of digits.

The data is Optical Recognition of Handwritten Digits, by Alpaydin and Kaynak (1998),
as bundled with scikit-learn.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import microgrift as mg


def create_model(seed):
    rng = np.random.default_rng(seed)
    return mg.Sequential(
        mg.Conv2d(1, 16, kernel_size=3, padding=1, seed=rng),
        "relu",
        mg.MaxPool2d(2),  # each image is now 16 channels of 4x4
        mg.Conv2d(16, 32, kernel_size=3, padding=1, seed=rng),
        "relu",
        mg.MaxPool2d(2),  # 32 channels of 2x2
        mg.Flatten(),
        mg.Layer(32 * 2 * 2, 10, "linear", seed=rng),
    )


def load_images():
    """Return the images, with shape (image_count, 1, 8, 8) and pixels from 0 to 1, and labels."""
    X, y = load_digits(return_X_y=True)
    return X.reshape(-1, 1, 8, 8) / 16, y


if __name__ == "__main__":
    X, y = load_images()
    X, X_test, y, y_test = train_test_split(X, y, random_state=0, stratify=y)

    model = create_model(seed=0)
    optimizer = mg.AdamW(model.parameters(), lr=0.005)
    mg.fit(
        model, X, y, loss=mg.cross_entropy, optimizer=optimizer, epochs=20, batch_size=32, seed=0
    )
    accuracy = np.mean(model.classify(X_test) == y_test)
    print(f"test accuracy: {accuracy:.1%}")
