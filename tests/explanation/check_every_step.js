// Visits every step, and returns the failures of these checks: numbers are at least `minFontSize`
// pixels high, an updated node is inside the viewport, every other highlighted node is inside it or
// is listed as offscreen, the page does not overflow, and each name and the final number in the
// step's text appear in a highlighted node.
(minFontSize) => {
  const failures = [];
  const [graph, panel, root] = ["#graph", "#panel", "html"].map((selector) => document.querySelector(selector));
  page.data.frames.forEach((frame, index) => {
    if (index % 3 === 1) document.getElementById(index % 2 ? "fit" : "zoom-in").click();
    page.update({ step: index });
    const reportFailure = (message) => failures.push(`${index}: ${message}`);
    const area = graph.getBoundingClientRect();
    const isInside = (element) => {
      const bounds = element.getBoundingClientRect();
      return Math.min(bounds.left - area.left, bounds.top - area.top, area.right - bounds.right, area.bottom - bounds.bottom) > -6;
    };
    const highlighted = [...graph.querySelectorAll(".highlighted")];
    const nodes = highlighted.filter((element) => element.id.startsWith("value"));
    const isUpdated = (node) => Object.keys(frame.cells).some((id) => node.querySelector(`[id^="a_${id}_"]`));
    if (index && !nodes.filter(isUpdated).some(isInside)) reportFailure("the updated node is outside the viewport");
    for (const node of nodes) {
      if (!isInside(node) && !document.querySelector(`#offscreen [value=${node.id}]`)) reportFailure(`${node.id} is not displayed`);
    }
    const fontSize = 13 * graph.querySelector("svg").getScreenCTM().a;
    if (fontSize < minFontSize) reportFailure(`the font size ${fontSize} is below ${minFontSize}`);
    const hasOverflow = panel.scrollHeight > panel.clientHeight || root.scrollWidth > innerWidth || root.scrollHeight > innerHeight;
    if (hasOverflow) reportFailure("the page overflows");
    const nodeTexts = highlighted.flatMap((node) => [...node.querySelectorAll("text")].map((text) => text.textContent.trim()));
    const stepText = frame.lines.join(" ");
    const names = stepText.match(/\b[a-zA-Z]\d+(\[[\d,]+\])?/g) ?? [];
    if (names.some((name) => !nodeTexts.includes(name))) reportFailure(`${names} are not all highlighted`);
    const lastToken = stepText.replace(/; as the .*? operand/, "").split(" ").at(-1);
    if (index && !Number.isNaN(Number(lastToken)) && !nodeTexts.includes(lastToken)) reportFailure(`${lastToken} is not highlighted`);
  });
  return failures;
}
