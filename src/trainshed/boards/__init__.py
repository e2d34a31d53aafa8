"""TensorBoards that the server runs on demand, each on copies of event files and behind a private socket."""
