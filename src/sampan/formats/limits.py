"""The most that a model's files may claim. No tensor may be larger than what its file holds."""

MAX_PROGRAM_BYTES = 1 << 30
MAX_BLOCK_DEPTH = 32  # Branches and loops, one within another.
MAX_RANK = 16
MAX_ELEMENTS = 1 << 48
MAX_FOLDER_DEPTH = 3  # How far below a folder its model is looked for.
MAX_ARCHIVE_MEMBERS = 100_000
MAX_ARCHIVE_BYTES = 1 << 36  # Once unpacked.
