// Moves the first slider, and returns the milliseconds from each event to the reply, to the
// updated page, and to the painted frame.
async (eventCount) => {
  const slider = document.querySelector(".playground-variable input[type=range]");
  const { request } = playgroundTransport;
  let eventIndex = -1;
  let replyIndex = -1; // the latest event before the request that was answered last
  let replyTime;
  playgroundTransport.request = (state) => {
    const requestIndex = eventIndex;
    return request(state).finally(() => ([replyIndex, replyTime] = [requestIndex, performance.now()]));
  };
  const waitForUpdate = () =>
    new Promise((resolve) => document.addEventListener("playground-updated", resolve, { once: true }));

  const samples = [];
  for (eventIndex = 0; eventIndex < eventCount; eventIndex++) {
    slider.value = 0.05 * (1 + (eventIndex % 20));
    const startTime = performance.now();
    slider.dispatchEvent(new Event("input", { bubbles: true }));
    while (replyIndex < eventIndex) await waitForUpdate(); // the page also sends its own requests
    document.body.getBoundingClientRect(); // forces the style and layout computation
    const updateTime = performance.now();
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    samples.push([replyTime, updateTime, performance.now()].map((time) => time - startTime));
  }
  return samples;
}
