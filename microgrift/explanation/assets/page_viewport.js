// Pan and zoom. Each step is displayed at a readable scale, and nodes that do not fit are listed.

const MIN_READABLE_SCALE = 1; // names and numbers are 13 SVG units high, and slopes 12
const PROJECTOR_SCALE = 1.4; // for a graph that does not fit a wide window
const MAX_FIT_SCALE = 2.2;
const MAX_ZOOM_SCALE = 6;
const ZOOM_BUTTON_FACTOR = 1.3;
const FOCUS_MARGIN = 8; // SVG units
const OFFSCREEN_LIST_HEIGHT = 40; // pixels
const MAX_CLICK_DISTANCE = 5; // pixels; a pointer that moves farther is dragging

const camera = { x: 0, y: 0, scale: 1 }; // the SVG coordinates of the viewport's center, and pixels per unit
let graphSize;
let userScale = 0; // set by zooming, and kept between steps if it is readable
let focusKey; // the camera moves only when this changes, so new numbers leave it still

const getViewportSize = () => [getElement("graph").clientWidth || 1, getElement("graph").clientHeight || 1];
const computeScaleToFit = (box) => Math.min(getViewportSize()[0] / box.width, getViewportSize()[1] / box.height, MAX_FIT_SCALE);

function resetViewport() {
  const { width, height } = svg.viewBox.baseVal;
  [graphSize, focusKey, userScale] = [{ width, height }, null, 0];
}

function moveCamera(changes) {
  Object.assign(camera, changes);
  const [width, height] = getViewportSize().map((length) => length / camera.scale);
  svg.setAttribute("viewBox", `${camera.x - width / 2} ${camera.y - height / 2} ${width} ${height}`);
  renderOffscreenNodes();
}

const panCamera = (dx, dy) => moveCamera({ x: camera.x + dx / camera.scale, y: camera.y + dy / camera.scale });

function fitGraph() {
  userScale = 0;
  moveCamera({ x: graphSize.width / 2, y: graphSize.height / 2, scale: computeScaleToFit(graphSize) });
}

// Multiplies the scale by `factor`. The point at (dx, dy) pixels from the center stays fixed.
function zoomCamera(factor, [dx, dy] = [0, 0]) {
  userScale = clamp(camera.scale * factor, computeScaleToFit(graphSize) / 2, MAX_ZOOM_SCALE);
  const shift = 1 / camera.scale - 1 / userScale;
  moveCamera({ x: camera.x + dx * shift, y: camera.y + dy * shift, scale: userScale });
}

// Returns the bounding box of `elements` with a margin, in the coordinates of the viewBox.
function measureElements(elements, margin = FOCUS_MARGIN) {
  const { e: offsetX, f: offsetY } = svg.querySelector(".graph").transform.baseVal.consolidate().matrix;
  const boxes = elements.map((element) => element.getBBox());
  const [left, top] = ["x", "y"].map((axis) => Math.min(...boxes.map((box) => box[axis])) - margin);
  const right = Math.max(...boxes.map((box) => box.x + box.width)) + margin;
  const bottom = Math.max(...boxes.map((box) => box.y + box.height)) + margin;
  return { x: left + offsetX, y: top + offsetY, width: right - left, height: bottom - top };
}

const listSelectedNodes = () => [...svg.querySelectorAll(".selected")].slice(0, 1).map((cell) => cell.closest(".node"));

// Displays the first of `elements`, and as many of the others as fit at a readable scale.
function focusElements(elements) {
  const [width, height] = getViewportSize();
  const fitScale = computeScaleToFit(graphSize);
  if (!elements.length || (fitScale >= MIN_READABLE_SCALE && userScale <= fitScale)) return fitGraph();
  const fitsViewport = (box, topInset) => Math.min(width / box.width, (height - topInset) / box.height) >= MIN_READABLE_SCALE;
  const topInset = fitsViewport(measureElements(elements), 0) ? 0 : OFFSCREEN_LIST_HEIGHT;
  const visible = elements.slice(0, 1);
  for (const element of elements.slice(1)) if (fitsViewport(measureElements([...visible, element]), topInset)) visible.push(element);
  const box = measureElements(visible);
  const preferredScale = userScale >= MIN_READABLE_SCALE ? userScale : innerWidth > 1000 ? PROJECTOR_SCALE : MIN_READABLE_SCALE;
  const scale = Math.max(MIN_READABLE_SCALE, Math.min(preferredScale, width / box.width, (height - topInset) / box.height));

  // Keeps `center` if the range is already visible, and avoids empty space beyond the graph's border.
  const chooseCenter = (center, start, length, graphLength, halfLength) => {
    if (length > 2 * halfLength) return start + halfLength;
    if (graphLength <= 2 * halfLength) return graphLength / 2;
    const isVisible = start >= center - halfLength && start + length <= center + halfLength;
    return clamp(isVisible ? center : start + length / 2, halfLength, graphLength - halfLength);
  };
  const inset = topInset / scale / 2;
  const x = chooseCenter(camera.x, box.x, box.width, graphSize.width, width / scale / 2);
  const y = chooseCenter(camera.y + inset, box.y, box.height, graphSize.height, height / scale / 2 - inset) - inset;
  moveCamera({ x, y, scale });
}

// Displays the whole graph if it is legible, and otherwise the result and its inputs.
function showOverview({ frames }) {
  if (computeScaleToFit(graphSize) >= minOverviewScale) return fitGraph();
  const resultFrame = frames.findLast((frame) => frame.phase === "Forward");
  focusElements(resultFrame?.highlighted_ids.map(getElement) ?? []);
}

function renderViewport(data, { frame, frameIndex, step, target }) {
  const isOverview = page.state.overview && !page.state.quiz && !target;
  getElement("offscreen").hidden = isOverview; // the list of the step's nodes would cover the result
  const key = JSON.stringify([isOverview, frameIndex, target?.id, target?.cell, getViewportSize()]);
  if (key === focusKey) return renderOffscreenNodes();
  focusKey = key;
  if (isOverview) return showOverview(data);
  // A clicked element stays in view until the next step, with its whole node if that fits.
  const clickedElements = target?.cell >= 0 && step === 0 ? [...[...svg.querySelectorAll(".selected")].slice(0, 2), ...listSelectedNodes()] : [];
  // The first frame highlights nothing, so it displays the inputs of the step that follows it.
  const ids = frame.highlighted_ids.length ? frame.highlighted_ids : (data.frames[frameIndex + 1]?.highlighted_ids.toReversed() ?? []);
  const elements = ids.map(getElement);
  const updatedNodes = elements.filter((node) => cells.some((cell) => cell.node === node && cell.id in frame.cells));
  focusElements([...new Set([...clickedElements, ...updatedNodes, ...elements, ...listSelectedNodes()])]);
}

// Returns an arrow that points to `node`, or "" if all of it is inside the viewport.
function getOffscreenArrow(node) {
  const [box, view] = [measureElements([node], 0), svg.viewBox.baseVal];
  if (box.x < view.x) return "←";
  if (box.x + box.width > view.x + view.width) return "→";
  if (box.y < view.y) return "↑";
  return box.y + box.height > view.y + view.height ? "↓" : "";
}

function renderOffscreenNodes() {
  const nodes = new Set([...listSelectedNodes(), ...svg.querySelectorAll('.highlighted[id^="value"]')]);
  const entries = [...nodes].map((node) => [node.id, getOffscreenArrow(node), ...summarizeNode(node)]).filter(([, arrow]) => arrow);
  renderList(getElement("offscreen"), entries, ([id, arrow, name, ...numbers]) => {
    const button = createElement("button", { value: id, tabIndex: -1, title: "Pan to this node" });
    button.append(`${arrow} `, createElement("b", { textContent: name }), ` ${numbers.join(", ")}`);
    return button;
  });
}

function bindViewport() {
  const graph = getElement("graph");
  getElement("fit").onclick = fitGraph;
  getElement("zoom-in").onclick = () => zoomCamera(ZOOM_BUTTON_FACTOR);
  getElement("zoom-out").onclick = () => zoomCamera(1 / ZOOM_BUTTON_FACTOR);
  getElement("offscreen").onclick = ({ target }) => target.closest("button") && focusElements([getElement(target.closest("button").value)]);
  new ResizeObserver(() => renderViewport(page.data, resolvePosition())).observe(graph);

  const computeOffsetFromCenter = ({ clientX, clientY }) => {
    const bounds = graph.getBoundingClientRect();
    return [clientX - bounds.left - bounds.width / 2, clientY - bounds.top - bounds.height / 2];
  };
  graph.onwheel = (event) => {
    if (window !== top && !event.ctrlKey) return; // in an iframe, the wheel scrolls the parent document
    event.preventDefault();
    zoomCamera(Math.exp(-event.deltaY / 400), computeOffsetFromCenter(event));
  };

  const activePointers = new Map(); // the latest event of each pressed pointer, by pointerId
  const computeDistance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
  let click = null; // the pointerdown event, until the gesture becomes a drag or a pinch
  graph.onpointerdown = (event) => {
    if (event.button) return;
    click = activePointers.size ? null : { target: event.target, clientX: event.clientX, clientY: event.clientY };
    graph.setPointerCapture(event.pointerId);
    activePointers.set(event.pointerId, event);
  };
  graph.onpointerup = graph.onpointercancel = (event) => {
    if (activePointers.delete(event.pointerId) && click && event.type === "pointerup") handleGraphClick(click.target);
  };
  graph.onpointermove = (event) => {
    const previousEvent = activePointers.get(event.pointerId);
    if (!previousEvent) return;
    activePointers.set(event.pointerId, event);
    if (click && computeDistance(event, click) >= MAX_CLICK_DISTANCE) click = null;
    const otherPointer = [...activePointers.values()].find((pointer) => pointer !== event);
    if (!otherPointer) return panCamera(previousEvent.clientX - event.clientX, previousEvent.clientY - event.clientY);
    const computePinchDistance = (pointer) => computeDistance(pointer, otherPointer) || 1;
    zoomCamera(computePinchDistance(event) / computePinchDistance(previousEvent), computeOffsetFromCenter(otherPointer));
  };
}
