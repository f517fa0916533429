// The SVG. Graphviz draws it with placeholders, and the frames supply every number and cell color.

let svg;
let cells = [];

// The style sheet derives the colors of the dark theme from these custom properties.
function setPaint(element, property, color) {
  element.setAttribute(property, color);
  element.style.setProperty(`--${property}`, color);
}

function loadGraph(markup) {
  getElement("graph").innerHTML = markup;
  svg = getElement("graph").querySelector("svg");
  svg.querySelectorAll("title, .graph > polygon").forEach((element) => element.remove());
  svg.querySelectorAll("a").forEach((link) => link.replaceWith(...link.childNodes)); // their tooltips repeat the heading
  for (const property of ["fill", "stroke"]) {
    for (const element of svg.querySelectorAll(`[${property}]:not([${property}="none"], [${property}="transparent"])`)) {
      setPaint(element, property, element.getAttribute(property));
    }
  }
  cells = [...svg.querySelectorAll('[id^="a_data"], [id^="a_grad"]')].map((group) => {
    const [background, text] = [group.querySelector("polygon"), group.querySelector("text")];
    const xCoordinates = [...background.points].map((point) => point.x);
    text.setAttribute("x", (Math.min(...xCoordinates) + Math.max(...xCoordinates)) / 2);
    text.setAttribute("text-anchor", "middle");
    const [, id, rowName, valueId, index] = group.id.match(/^a_((\D+)(\d+)_(\d+))/);
    return { id, rowName, valueId: Number(valueId), index: Number(index), group, background, text, node: group.closest(".node") };
  });
  // Graphviz anchors each line of a label at its start, and a slope is shorter than its placeholder.
  const labels = [...svg.querySelectorAll(".edge text")].map((text) => [text, text.getBBox()]);
  for (const [text, { x, width }] of labels.filter(([, box]) => box.width)) {
    text.setAttribute("x", x + width / 2);
    text.setAttribute("text-anchor", "middle");
  }
  resetViewport();
}

// Gives `className` to `elements`, and removes it from all others in the SVG.
function assignClass(className, elements) {
  svg.querySelectorAll(`.${className}`).forEach((element) => element.classList.remove(className));
  elements.forEach((element) => element.classList.add(className));
}

function listPathElements({ frames }, { valueIds, frameIndices }) {
  const nodeIds = new Set(cells.filter((cell) => valueIds.has(cell.valueId)).map((cell) => cell.node.id));
  const ids = frameIndices.flatMap((i) => frames[i].highlighted_ids).filter((id) => !id.startsWith("value") || nodeIds.has(id));
  const tieEdgeIds = ids.map((id) => id.replace("value", "tie"));
  return [...ids, ...tieEdgeIds].map(getElement).filter(Boolean);
}

function renderGraph(data, { target, frame, frameIndex, showsQuestion }) {
  const appliedFrames = data.frames.slice(0, showsQuestion ? frameIndex : frameIndex + 1);
  const cellContents = Object.assign({}, ...appliedFrames.map((appliedFrame) => appliedFrame.cells));
  for (const cell of cells) {
    const [text, fillColor] = cellContents[cell.id] ?? ["", "white"];
    setText(cell.text, text);
    if (cell.background.getAttribute("fill") !== fillColor) setPaint(cell.background, "fill", fillColor);
  }
  for (const [edgeId, slope] of Object.entries(data.slopes)) {
    const label = getElement(edgeId).querySelector("text:last-of-type");
    if (label) setText(label, label.textContent.replace(/\S+(?=\s*$)/, slope));
  }
  const targetCells = cells.filter((cell) => cell.valueId === target?.id);
  const isSelected = (cell) => cell.index === target.cell || (target.cell < 0 && cell.rowName === "grad");
  assignClass("highlighted", frame.highlighted_ids.map(getElement));
  assignClass("path", target ? [...listPathElements(data, target), ...targetCells.map((cell) => cell.node)] : []);
  assignClass("selected", targetCells.filter(isSelected).map((cell) => cell.group));
  assignClass("question", showsQuestion ? cells.filter((cell) => cell.id in frame.cells).map((cell) => cell.group) : []);
  svg.classList.toggle("following", Boolean(target));
}

// Returns the name of `node`, with its numbers if it is a scalar, or else with its selected element.
function summarizeNode(node) {
  const nodeCells = cells.filter((cell) => cell.node === node);
  const isTensor = nodeCells.some((cell) => cell.index > 0);
  const index = isTensor ? (node.querySelector(".selected") ? page.state.cell : -1) : 0;
  const numbers = nodeCells.filter((cell) => cell.index === index && cell.text.textContent);
  const getHeading = ({ rowName }) => nodeCells.find((cell) => cell.rowName === rowName).group.previousElementSibling.textContent;
  const name = node.querySelector("text").textContent.trim() + (isTensor && index >= 0 ? " (selected element)" : "");
  return [name, ...numbers.map((cell) => `${getHeading(cell)} ${cell.text.textContent}`)];
}

function handleGraphClick(element) {
  if (page.state.quiz) return;
  const clickedCell = cells.find((cell) => cell.group.contains(element));
  const description = page.data.values[cells.find((cell) => cell.node.contains(element))?.valueId];
  if (description) followValue(description.name, description.cells.length && clickedCell ? clickedCell.index : -1);
}
