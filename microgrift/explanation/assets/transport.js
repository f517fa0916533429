// The transport from the playground's page to the local server.

window.playgroundTransport = {
  async request(state) {
    const response = await fetch("/", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(state),
    }).catch(() => {
      throw new Error("The server does not respond. Run `microgrift playground` again.");
    });
    if (!response.ok) throw new Error(`The server refused the request: ${await response.text()}.`);
    return response.json();
  },
};
