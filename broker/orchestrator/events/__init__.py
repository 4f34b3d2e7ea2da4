"""The event stream: what feeds it, who subscribes to it, and how it reaches them."""
