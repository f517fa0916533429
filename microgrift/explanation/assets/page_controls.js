// The header, the text of the step, the navigation bar, and the keyboard.

const PLAY_INTERVAL_MILLISECONDS = 1500;
const LONG_TEXT_LENGTH = 120; // characters; a longer step is set in a smaller font
const STEP_OFFSETS = { ArrowLeft: -1, PageUp: -1, ArrowRight: 1, PageDown: 1, " ": 1, Home: -Infinity, End: Infinity };

const darkSchemeQuery = matchMedia("(prefers-color-scheme: dark)");
const renderedItems = new WeakMap();
let playTimer = null;

const createElement = (tagName, properties) => Object.assign(document.createElement(tagName), properties);

// setText and renderList skip unchanged content. Rewriting it would repeat a screen reader's
// announcement, close an open list, and clear the focus and the text selection.
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function renderList(container, items, createChild) {
  const key = JSON.stringify(items);
  if (renderedItems.get(container) !== key) container.replaceChildren(...items.map(createChild));
  renderedItems.set(container, key);
}

// The system's theme says nothing about that of a notebook, so an iframe is light by default.
const isDarkTheme = ({ theme }) => (theme ? theme === "dark" : window === top && darkSchemeQuery.matches);

function createLegendEntry([text, fillColor]) {
  const entry = createElement("span", { textContent: text });
  entry.style.setProperty("--fill", fillColor);
  return entry;
}

function renderHeader(state, data, { target, frameIndex }) {
  document.documentElement.dataset.theme = isDarkTheme(state) ? "dark" : "light";
  getElement("theme").ariaPressed = isDarkTheme(state);
  setText(getElement("title"), (document.title = data.title));
  setText(getElement("notes"), data.notes);
  renderList(getElement("legend"), data.legend, createLegendEntry);
  const names = Object.values(data.values).map(({ name }) => name);
  names.sort(new Intl.Collator("en", { numeric: true }).compare);
  renderList(getElement("follow"), ["", ...names], (name) => new Option(name || "Follow…", name));
  Object.assign(getElement("follow"), { value: target?.name ?? "", disabled: state.quiz, ariaLabel: `Follow one ${data.derivative_noun}` });
  setText(getElement("derivative-noun"), data.derivative_noun);
  getElement("quiz").ariaChecked = state.quiz;
  const anomaly = data.frames[findNextAnomaly(data, frameIndex)]?.anomaly;
  getElement("anomaly").hidden = !anomaly;
  setText(getElement("anomaly"), anomaly ? `Go to ${anomaly}` : "");
}

function renderStepText(state, { target, frame, frameIndex, showsQuestion }) {
  document.body.dataset.phase = frame.phase;
  document.body.classList.toggle("quiz", state.quiz);
  setText(getElement("phase"), frame.phase);
  setText(getElement("context"), frame.context ?? "");
  const lines = showsQuestion ? [frame.quiz.question] : frame.lines;
  renderList(getElement("lines"), lines, (line) => createElement("span", { textContent: `${line} ` }));
  getElement("lines").classList.toggle("long", lines.join().length > LONG_TEXT_LENGTH);
  getElement("hint").hidden = frameIndex > 0;
  getElement("why-panel").hidden = !target;
  setText(getElement("why-title"), target ? `Following ${target.name}` : "");
  renderList(getElement("why"), target?.text.split("\n") ?? [], (line) => createElement("div", { textContent: line }));
  setText(getElement("announcement"), target?.text ?? ""); // a live region must exist before its text does
}

function renderNavigation(state, { step, maxStep, lastStep, frame }) {
  Object.assign(getElement("slider"), { max: lastStep, value: step, ariaValueText: `Step ${step} of ${lastStep}, ${frame.phase}` });
  setText(getElement("position"), `${step} / ${lastStep}`);
  // Unlike `disabled`, aria-disabled lets a button keep the focus.
  getElement("back").ariaDisabled = step === 0;
  getElement("next").ariaDisabled = step === maxStep;
  setText(getElement("play"), state.playing ? "Pause" : "Play");
  if (state.playing) {
    playTimer ??= setInterval(() => moveBySteps(1, true), PLAY_INTERVAL_MILLISECONDS);
  } else {
    clearInterval(playTimer);
    playTimer = null;
  }
}

function renderControls(state, data, position) {
  renderHeader(state, data, position);
  renderStepText(state, position);
  renderNavigation(state, position);
}

// Returns whether the focused `element` uses `key` itself. A presenter's remote sends PageUp and PageDown.
function consumesKey(element, key) {
  if (key === "PageUp" || key === "PageDown") return false;
  if (element.matches("button, summary, a, [type=checkbox]")) return key === " ";
  return element.matches("input, select, textarea");
}

function handleKeyDown(event) {
  if (event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape") return followValue("");
  if (consumesKey(event.target, event.key)) return;
  if (/^[-\d.[(]$/.test(event.key) && resolvePosition().showsQuestion) return listAnswerFields()[0].focus();
  if (!Object.hasOwn(STEP_OFFSETS, event.key)) return;
  event.preventDefault();
  moveBySteps(event.key === " " && event.shiftKey ? -1 : STEP_OFFSETS[event.key]);
}

function bindControls() {
  getElement("slider").oninput = (event) => seekToStep(Number(event.target.value));
  getElement("back").onclick = () => moveBySteps(-1);
  getElement("next").onclick = () => moveBySteps(1);
  getElement("play").onclick = togglePlayback;
  getElement("follow").onchange = (event) => followValue(event.target.value);
  getElement("close-why").onclick = () => {
    followValue("");
    getElement("follow").focus();
  };
  getElement("anomaly").onclick = () => {
    const step = findNextAnomaly(page.data, resolvePosition().frameIndex);
    focusKey = null; // returns to the node even if the step is unchanged
    page.update({ step, overview: false, follow: "", cell: -1, followStep: 0, playing: false });
  };
  getElement("theme").onclick = () => page.update({ theme: isDarkTheme(page.state) ? "light" : "dark" });
  darkSchemeQuery.onchange = render;
  document.addEventListener("keydown", handleKeyDown);
}
