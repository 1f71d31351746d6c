"""Stock mitmdump would hold an event stream until its end."""


def responseheaders(flow):
    flow.response.stream = "event-stream" in flow.response.headers.get("content-type", "")
