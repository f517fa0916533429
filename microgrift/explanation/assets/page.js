// The page's state and its one render function. Other scripts use the global object `page`:
//   page.state, page.data   the state and the PageData; both are replaced, never modified
//   page.update(changes)    merges `changes` into the state, renders, and writes the URL
//   page.setData(data)      displays other PageData; `svg` is optional if `layout_key` is unchanged
//   page.subscribe(f)       calls f(state, changes) after each update, but not after setData
//   page.createHash()       returns the URL fragment that restores the state
//   page.isGraphReadable()  returns whether the whole graph fits the viewport at a readable scale
// A script may add keys with JSON values to the state. They are kept in the URL too.

const DEFAULT_STATE = {
  step: 0, // the index of the current frame; following a value does not change it
  overview: false, // whether the camera displays the whole graph instead of the step
  follow: "", // the name of the followed value
  cell: -1, // the flat index of its followed element
  followStep: 0, // an index into the frames that its gradient depends on
  quiz: false,
  revealedStep: -1, // the last frame whose question is answered
  answer: [], // the texts of the answer fields
  submitted: [], // those texts at the last check,
  submittedStep: -1, // and the frame that they answered
  theme: "", // "light", "dark", or "" for the system's
  playing: false,
};

const getElement = (id) => document.getElementById(id);
const { page_data: initialData, grammar, unreadable_hint: unreadableHint, min_overview_scale: minOverviewScale } = JSON.parse(getElement("data").textContent);
const listeners = [];

const page = (window.page = {
  state: readStateFromUrl(),
  data: null,
  update(changes) {
    page.state = { ...page.state, ...changes };
    render();
    scheduleUrlWrite();
    for (const listener of listeners) listener(page.state, changes);
  },
  setData(data) {
    if (data.svg && data.layout_key !== page.data?.layout_key) loadGraph(data.svg);
    page.data = data;
    render();
  },
  subscribe: (listener) => void listeners.push(listener),
  createHash: () => encodeState(page.state),
  isGraphReadable: () => computeScaleToFit(graphSize) >= MIN_READABLE_SCALE,
});

function render() {
  const { state, data } = page;
  const position = resolvePosition(state, data);
  renderControls(state, data, position);
  renderQuiz(state, position);
  renderGraph(data, position);
  renderViewport(data, position); // last, because the other parts determine the viewport's size
}

page.setData(initialData);
bindControls();
bindQuiz();
bindViewport();
window.addEventListener("hashchange", () => page.update(readStateFromUrl()));
