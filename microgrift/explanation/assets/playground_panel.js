// The playground's side panel: turns its controls into state changes, and displays the replies.

(() => {
  const FORMULA_DELAY_MILLISECONDS = 300;
  const RUN_INTERVAL_MILLISECONDS = 60;
  const LAYOUT_DELAY_MILLISECONDS = 200;
  const INITIAL_STEPS_PER_SECOND = 10;
  const SLIDER_STEP_COUNT = 200;
  // The page clamps the step, so this displays the last one, where every gradient is known.
  const OVERVIEW = { step: 9999, overview: true, playing: false };
  const NEW_DESCENT = { history: [], start_values: {} };

  const getControl = (name) => document.getElementById(`playground-${name}`);
  const config = playgroundConfig;
  const formulaField = getControl("formula");
  const rows = new Map(); // the controls of each variable, by name
  let currentReply = config.reply;
  let isRunning = false;
  let hasFormulaDraft = false; // whether the field holds text that the graph does not show
  let formulaTimer, runTimer, layoutTimer;
  let lastStepTime; // when the latest descent steps were requested
  // Only a resize of the window updates this, so opening the quiz or Follow keeps the layout.
  let viewportSize = measureViewport();

  const client = createPlaygroundClient(config.reply.state, {
    getRequestOptions: () => ({ layout_key: page.data.layout_key, follow: page.state.follow, quiz: page.state.quiz, viewport_size: viewportSize }),
    handleReply,
    handleError,
  });

  // Replies

  function handleReply(reply, isCurrent) {
    page.setData(reply.page);
    if (isCurrent) {
      currentReply = reply;
      if (formulaField.value === reply.state.formula) hasFormulaDraft = false;
      if (!hasFormulaDraft) showError("");
      renderControls(reply.state);
      page.update({ playground: reply.state });
      scheduleSteps();
    }
    renderResults(reply.panel);
    document.dispatchEvent(new Event("playground-updated"));
  }

  function handleError(message) {
    setRunning(false);
    showError(message);
    renderControls(currentReply.state);
    page.update({ playground: currentReply.state });
    document.dispatchEvent(new Event("playground-updated"));
  }

  // Rendering

  function showError(message) {
    getControl("error").textContent = message;
    getControl("error").hidden = !message;
    formulaField.ariaInvalid = String(Boolean(message) && hasFormulaDraft);
  }

  function showFormula(text) {
    if (formulaField.value !== text) formulaField.value = text;
    formulaField.style.height = "auto";
    formulaField.style.height = `${formulaField.scrollHeight + 2}px`;
  }

  function showNumber(field, number) {
    if (field.dataset.isEditing) return;
    field.value = String(Number(number.toPrecision(4)));
    field.style.setProperty("--length", field.value.length);
  }

  function renderControls(state) {
    if (!hasFormulaDraft && formulaField.value !== state.formula) showFormula(state.formula);
    const preset = config.presets.find((x) => x.state.formula === state.formula);
    getControl("description").textContent = preset?.description ?? "";
    // A modified preset is displayed by the hidden option, so that choosing it again restores it.
    const isUnmodified = !hasFormulaDraft && JSON.stringify(preset?.state.values) === JSON.stringify(state.values);
    getControl("preset").options[0].text = preset ? `${preset.title} (modified)` : "Examples…";
    getControl("preset").value = isUnmodified ? preset.title : "";

    const names = Object.keys(state.values);
    if (names.join() !== [...rows.keys()].join()) {
      rows.clear();
      getControl("rows").replaceChildren(...names.map(createRow));
    }
    const nameLength = Math.min(8, Math.max(...names.map((name) => name.length)));
    getControl("variables").style.setProperty("--name-width", `${nameLength + 1.5}ch`);
    for (const [name, { radio, slider, field, checkbox }] of rows) {
      const range = state.ranges[name];
      Object.assign(slider, { min: -range, max: range, step: range / (SLIDER_STEP_COUNT / 2) });
      slider.value = state.values[name];
      showNumber(field, state.values[name]);
      radio.checked = name === state.variable;
      checkbox.checked = !state.frozen.includes(name);
    }
    showNumber(getControl("h"), state.h);
    showNumber(getControl("rate"), state.learning_rate);
    getControl("mode").value = state.mode;
    getControl("detail").value = state.detail;
    getControl("reset").ariaDisabled = String(!state.history.length);
  }

  function renderResults({ variables, perturbation, descent }) {
    for (const { name, gradient } of variables) {
      if (rows.has(name)) rows.get(name).gradient.textContent = gradient;
    }
    const { plot, ...texts } = perturbation;
    for (const [name, text] of Object.entries(texts)) getControl(name).textContent = text;
    // Python escapes the text in its plots.
    getControl("tangent-plot").innerHTML = plot;
    getControl("loss-plot").innerHTML = descent.plot;
    getControl("status").textContent = descent.text;
    getControl("status").classList.toggle("warning", descent.is_warning);
  }

  function renderTab() {
    const tab = page.state.tab === "descent" ? "descent" : "tangent";
    for (const radio of document.getElementsByName("playground-tab")) {
      radio.checked = radio.value === tab;
      getControl(radio.value).hidden = !radio.checked;
    }
  }

  // Variables

  function createRow(name) {
    const row = getControl("row-template").content.firstElementChild.cloneNode(true);
    const [radio, slider, field, checkbox] = row.querySelectorAll("input");
    const [label, gradient] = row.querySelectorAll("span");
    rows.set(name, { radio, slider, field, checkbox, gradient });
    label.textContent = label.title = name;
    radio.ariaLabel = `Plot ${name}`;
    slider.ariaLabel = name;
    field.ariaLabel = `Value of ${name}`;
    checkbox.ariaLabel = `${name} learns`;

    radio.addEventListener("change", () => client.update({ variable: name }));
    slider.addEventListener("input", () => {
      showNumber(field, slider.valueAsNumber);
      setValue(name, slider.valueAsNumber);
    });
    bindNumberField(field, (number) => {
      setValue(name, number, { ranges: { ...client.getState().ranges, [name]: 0 } });
    });
    checkbox.addEventListener("change", () => {
      client.update({ frozen: [...rows.keys()].filter((x) => !rows.get(x).checkbox.checked) });
    });
    return row;
  }

  function setValue(name, number, changes = {}) {
    setRunning(false);
    const values = { ...client.getState().values, [name]: number };
    client.update({ values, variable: name, ...NEW_DESCENT, ...changes });
  }

  /** Call `setNumber` for each number typed. Replies leave the text alone until the edit ends. */
  function bindNumberField(field, setNumber) {
    field.addEventListener("input", () => {
      field.dataset.isEditing = "true";
      if (field.validity.valid) setNumber(field.valueAsNumber);
    });
    // A number out of range may be a prefix, such as the 0 of 0.05, until the user commits it.
    field.addEventListener("change", () => field.validity.rangeUnderflow && setNumber(field.valueAsNumber));
    field.addEventListener("blur", () => {
      delete field.dataset.isEditing;
      if (!field.validity.valid) renderControls(currentReply.state);
    });
  }

  // Gradient descent

  function setRunning(shouldRun) {
    isRunning = shouldRun;
    clearTimeout(runTimer);
    getControl("run").textContent = isRunning ? "Pause" : "Run";
    getControl("status").ariaLive = isRunning ? "off" : "polite";
  }

  function takeSteps(stepCount) {
    lastStepTime = performance.now();
    client.takeSteps(stepCount);
  }

  /** Continue a run. Its speed grows with the completed steps, and does not depend on the latency. */
  function scheduleSteps() {
    if (currentReply.panel.descent.should_stop) setRunning(false);
    if (!isRunning) return;
    const completedSteps = currentReply.state.history.at(-1)?.[0] ?? 0;
    const stepsPerSecond = INITIAL_STEPS_PER_SECOND + completedSteps;
    const elapsedMilliseconds = performance.now() - lastStepTime;
    const intervalMilliseconds = Math.max(RUN_INTERVAL_MILLISECONDS, 1000 / stepsPerSecond, elapsedMilliseconds);
    const stepCount = Math.min(Math.round((stepsPerSecond * intervalMilliseconds) / 1000), config.max_step_count);
    clearTimeout(runTimer);
    runTimer = setTimeout(() => takeSteps(stepCount), intervalMilliseconds - elapsedMilliseconds);
  }

  getControl("step").addEventListener("click", () => {
    setRunning(false);
    takeSteps(1);
  });
  getControl("run").addEventListener("click", () => {
    setRunning(!isRunning);
    if (isRunning) takeSteps(1);
  });
  getControl("reset").addEventListener("click", () => {
    setRunning(false);
    const { values, start_values } = client.getState();
    client.update({ values: { ...values, ...start_values }, ranges: {}, ...NEW_DESCENT });
  });

  // The formula, presets and links

  function loadState(state) {
    setRunning(false);
    clearTimeout(formulaTimer);
    hasFormulaDraft = !config.function_name && typeof state.formula === "string";
    if (hasFormulaDraft) showFormula(state.formula);
    client.update(state);
  }

  formulaField.addEventListener("input", () => {
    hasFormulaDraft = true;
    showFormula(formulaField.value);
    clearTimeout(formulaTimer);
    formulaTimer = setTimeout(() => {
      page.update(OVERVIEW);
      loadState({ formula: formulaField.value, ...NEW_DESCENT });
    }, FORMULA_DELAY_MILLISECONDS);
  });
  getControl("preset").append(...config.presets.map(({ title }) => new Option(title)));
  getControl("preset").addEventListener("change", ({ target }) => {
    const { state, tab } = config.presets[target.selectedIndex - 1];
    // A preset replaces the user's formula, so Back returns to it. A srcdoc iframe has no history.
    if (location.protocol !== "about:") history.pushState(null, "", page.createHash());
    loadState(state);
    page.update({ ...OVERVIEW, tab, follow: "", quiz: false });
  });

  getControl("link").addEventListener("click", async ({ target }) => {
    const createLink = window.playgroundTransport.createLink ?? ((hash) => new URL(hash, location).href);
    const link = createLink(page.createHash());
    try {
      await navigator.clipboard.writeText(link);
      target.textContent = "Copied";
      setTimeout(() => (target.textContent = "Copy link"), 1500);
    } catch {
      // The browser denied access to the clipboard, so the user copies from a field.
      Object.assign(getControl("link-text"), { hidden: false, value: link }).select();
    }
  });
  getControl("link-text").addEventListener("blur", ({ target }) => (target.hidden = true));

  bindNumberField(getControl("h"), (h) => client.update({ h }));
  bindNumberField(getControl("rate"), (learning_rate) => client.update({ learning_rate }));
  for (const name of ["mode", "detail"]) {
    getControl(name).addEventListener("change", ({ target }) => {
      page.update(OVERVIEW);
      client.update({ [name]: target.value });
    });
  }
  for (const radio of document.getElementsByName("playground-tab")) {
    radio.addEventListener("change", () => page.update({ tab: radio.value }));
  }

  // The layout

  function measureViewport() {
    return [document.getElementById("stage").clientWidth, document.getElementById("graph").clientHeight];
  }

  /** Request a layout for the viewport. The delay also lets a notebook deliver its latest state. */
  function scheduleLayout() {
    clearTimeout(layoutTimer);
    layoutTimer = setTimeout(() => client.update({}), LAYOUT_DELAY_MILLISECONDS);
  }

  window.addEventListener("resize", () => {
    showFormula(formulaField.value);
    const previousSize = viewportSize;
    viewportSize = measureViewport();
    if (viewportSize.join() !== previousSize.join()) scheduleLayout();
  });

  // Start

  if (config.function_name) {
    getControl("function").textContent = config.function_name;
    getControl("function").hidden = false;
    for (const name of ["preset", "formula", "link"]) getControl(name).hidden = true;
  }
  renderControls(currentReply.state);
  renderResults(currentReply.panel);
  page.subscribe((state, changes) => {
    renderTab();
    // Another state than the displayed one comes from the URL. Python validates it.
    if (changes.playground && changes.playground !== currentReply.state) {
      if (typeof changes.playground === "object") loadState({ ...config.reply.state, ...changes.playground });
      else handleError("This link is incomplete or damaged. Copy the whole link again.");
    } else if (changes.follow || changes.quiz) {
      client.update({}); // Python computes an explanation or a quiz only when it is displayed
    }
  });
  // Python computed the initial layout without the viewport's size.
  if (!page.state.playground && !page.isGraphReadable()) scheduleLayout();
  page.update(page.state.playground ? page.state : { ...OVERVIEW, playground: currentReply.state });
})();
