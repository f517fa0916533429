// Which frame a state displays, and the actions that move between frames.

const clamp = (x, min, max) => Math.max(min, Math.min(max, x));

// Returns the followed value with the frames and value ids that its gradient depends on, or null.
function resolveTarget(state, { frames, values }) {
  const [id, description] = Object.entries(values).find(([, { name }]) => name === state.follow) ?? [];
  if (!description || state.quiz) return null;
  const valueIds = new Set([Number(id)]);
  for (const frame of frames.toReversed()) if (valueIds.has(frame.input)) valueIds.add(frame.node);
  const frameIndices = [...frames.keys()].filter((i) => valueIds.has(frames[i].input));
  const text = description.cells[state.cell] ?? description.why;
  return { id: Number(id), name: description.name, cell: state.cell, text, valueIds, frameIndices };
}

// Clamps the state to `data` without changing it, so that a step survives a change of the data.
function resolvePosition(state = page.state, data = page.data) {
  const { frames } = data;
  const target = resolveTarget(state, data);
  const isOnPath = target?.frameIndices.length > 0;
  const frameIndices = isOnPath ? target.frameIndices : [...frames.keys()];
  const stepKey = isOnPath ? "followStep" : "step";
  const questionStep = state.quiz ? frames.findIndex((frame, i) => frame.quiz && i > state.revealedStep) : -1;
  const lastStep = frameIndices.length - 1;
  const maxStep = questionStep < 0 ? lastStep : questionStep;
  const step = clamp(state[stepKey], 0, maxStep);
  const frameIndex = frameIndices[step];
  return { target, stepKey, step, maxStep, lastStep, frameIndex, frame: frames[frameIndex], showsQuestion: step === questionStep };
}

function seekToStep(step, playing = false) {
  const { stepKey, maxStep } = resolvePosition();
  page.update({ [stepKey]: clamp(step, 0, maxStep), overview: false, playing: playing && step < maxStep });
}

const moveBySteps = (offset, playing = false) => seekToStep(resolvePosition().step + offset, playing);

function togglePlayback() {
  const { step, lastStep } = resolvePosition();
  if (page.state.playing) page.update({ playing: false });
  else seekToStep(step === lastStep ? 0 : step + 1, true);
}

// An empty `name` stops following, which returns to `state.step`.
const followValue = (name, cell = -1) => page.update({ follow: name, cell, followStep: 0, playing: false });

// Returns the index of the next frame in which a nan or an inf arises, wrapping around, or undefined.
function findNextAnomaly({ frames }, frameIndex) {
  const indices = [...frames.keys()].filter((i) => frames[i].anomaly);
  return indices.find((i) => i > frameIndex) ?? indices[0];
}
