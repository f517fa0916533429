// The transport from the playground's page, in an iframe, to the notebook widget in widget.js.

window.playgroundTransport = {
  request(state) {
    return new Promise((resolve) => {
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = (event) => {
        port1.close();
        resolve(event.data);
      };
      parent.postMessage(state, "*", [port2]);
    });
  },
  // An iframe has no URL of its own, so a link opens in `microgrift playground`.
  createLink: (hash) => SERVER_URL + hash,
};

// The widget posts its latest state when this page has loaded, or null if it has not changed.
window.addEventListener("message", ({ source, data }) => {
  if (source === parent && data) page.update({ playground: data });
});
