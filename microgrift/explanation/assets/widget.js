// The anywidget module: shows the playground's page, and relays its requests to the kernel.

const KERNEL_NOTICE_DELAY_MILLISECONDS = 2000;

function render({ model, el }) {
  // The iframe isolates the page's ids, styles and key events from the notebook.
  const iframe = document.createElement("iframe");
  iframe.title = "microgrift playground";
  iframe.sandbox = "allow-scripts";
  iframe.allow = "clipboard-write *";
  iframe.style = `box-sizing: border-box; width: 100%; height: clamp(520px, 80vh, 720px);
    border: 1px solid #d5dae0; border-radius: 6px`;
  iframe.srcdoc = model.get("page_html");
  iframe.onload = () => iframe.contentWindow.postMessage(model.get("latest_state"), "*");
  const kernelNotice = document.createElement("div");
  kernelNotice.role = "status";
  // The notice overlays the page, so that the sliders do not move when it appears.
  kernelNotice.style = "position: absolute; inset: 0 0 auto; text-align: center; background: #fff3cd; color: #000";
  el.style.position = "relative";
  el.append(iframe, kernelNotice);

  let pendingRequest = null; // the page has at most one request in flight
  let noticeTimer;

  function forwardRequest(event) {
    if (event.source !== iframe.contentWindow) return;
    // Every view of the model receives every reply, even in another browser tab.
    pendingRequest = { id: String(Math.random()), replyPort: event.ports[0] };
    clearTimeout(noticeTimer);
    noticeTimer = setTimeout(() => {
      kernelNotice.textContent = "Waiting for the kernel. If it was restarted, run this cell again.";
    }, KERNEL_NOTICE_DELAY_MILLISECONDS);
    model.send({ request_id: pendingRequest.id, request: event.data });
  }

  function forwardReply(message) {
    if (message.request_id !== pendingRequest?.id) return;
    clearTimeout(noticeTimer);
    kernelNotice.textContent = "";
    pendingRequest.replyPort.postMessage(message.reply);
  }

  window.addEventListener("message", forwardRequest);
  model.on("msg:custom", forwardReply);
  return () => {
    window.removeEventListener("message", forwardRequest);
    model.off("msg:custom", forwardReply);
  };
}

export default { render };
