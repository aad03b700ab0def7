"""`sampan serve`: both jobs over HTTP. It needs the extra `serve`."""
