"""Pages for people in a browser. They hold no rule of their own: each calls what the API calls."""
