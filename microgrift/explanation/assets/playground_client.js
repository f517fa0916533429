// Sends the playground's state to Python, with at most one request in flight.

/**
 * Edits made during a request are merged, and only the result is sent when its reply arrives.
 * `handleReply(reply, isCurrent)` receives each reply that is worth displaying, and
 * `handleError(message, rejectedState)` each failure, after which the state is the last valid one.
 */
function createPlaygroundClient(initialState, { getRequestOptions, handleReply, handleError }) {
  let validState = initialState;
  let state = initialState;
  let stepCount = 0;
  let needsRequest = false;
  let isInFlight = false;

  async function sendRequests() {
    needsRequest = true;
    if (isInFlight) return;
    isInFlight = true;
    try {
      while (needsRequest) {
        const sentState = state;
        const request = { ...sentState, ...getRequestOptions(), step_count: stepCount };
        needsRequest = false;
        stepCount = 0;
        const reply = await window.playgroundTransport
          .request(request)
          .catch((error) => ({ error: error.message }));
        receiveReply(reply, sentState);
      }
    } finally {
      isInFlight = false;
    }
  }

  function receiveReply(reply, sentState) {
    if (state !== sentState) {
      // A stale reply never changes the state. During a drag, every reply can be one position
      // behind, so the graph displays its numbers, or it would not move until the drag ended.
      if (!reply.error && state.formula === sentState.formula) handleReply(reply, false);
    } else if (reply.error) {
      state = validState;
      handleError(reply.error, sentState);
    } else {
      state = validState = reply.state;
      handleReply(reply, true);
    }
  }

  return {
    getState: () => state,
    update(changes) {
      state = { ...state, ...changes };
      stepCount = 0;
      sendRequests();
    },
    takeSteps(count) {
      stepCount += count;
      sendRequests();
    },
  };
}
