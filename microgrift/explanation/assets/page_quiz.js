// The quiz form: one field for each element of the gradient, and the feedback.

const listAnswerFields = () => [...getElement("answer").children];
const readAnswerTexts = () => listAnswerFields().map((field) => field.value);

function renderQuiz(state, { frame, frameIndex, showsQuestion }) {
  const isSubmitted = state.quiz && frame.quiz && state.submittedStep === frameIndex;
  const grade = isSubmitted ? gradeAnswer(state.submitted, frame.quiz) : null;
  setText(getElement("feedback"), grade?.feedback ?? "");
  getElement("feedback").classList.toggle("correct", Boolean(grade?.isCorrect));

  const form = getElement("quiz-form");
  if (!showsQuestion && form.contains(document.activeElement)) getElement("next").focus(); // a hidden form loses the focus
  form.hidden = !showsQuestion;
  if (!showsQuestion) return;

  const { shape, expected } = frame.quiz;
  const columnCount = shape.at(-1) ?? 1;
  const formatIndex = (i) => (shape.length === 2 ? [Math.floor(i / columnCount), i % columnCount] : i);
  const labels = expected.map((_, i) => (shape.length ? `Element [${formatIndex(i)}]` : "Your answer"));
  getElement("answer").style.setProperty("--column-count", columnCount);
  getElement("answer").classList.toggle("vector", shape.length === 1);
  renderList(getElement("answer"), labels, (label) => createElement("input", { ariaLabel: label, autocomplete: "off", spellcheck: false }));
  listAnswerFields().forEach((field, i) => {
    const text = state.answer[i] ?? "";
    if (field.value !== text) field.value = text;
    field.ariaInvalid = Boolean(grade?.wrongIndices.includes(i) && text === state.submitted[i]);
  });
}

function revealAnswer(changes) {
  const { frameIndex } = resolvePosition();
  page.update({ step: frameIndex, revealedStep: frameIndex, answer: [], ...changes });
}

function checkAnswer() {
  const { frame, frameIndex } = resolvePosition();
  const submission = { submitted: readAnswerTexts(), submittedStep: frameIndex };
  if (gradeAnswer(submission.submitted, frame.quiz).isCorrect) revealAnswer(submission);
  else page.update(submission);
}

function bindQuiz() {
  const noSubmission = { submitted: [], submittedStep: -1 };
  getElement("quiz").onclick = () => page.update({ quiz: !page.state.quiz, revealedStep: -1, answer: [], playing: false, ...noSubmission });
  getElement("check").onclick = checkAnswer;
  getElement("reveal").onclick = () => revealAnswer(noSubmission);
  getElement("answer").oninput = () => page.update({ answer: readAnswerTexts() });
  // A sandboxed iframe blocks form submission, so Enter is handled here.
  getElement("answer").onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault(); // otherwise the key would also activate Next, which receives the focus
    checkAnswer();
  };
}
