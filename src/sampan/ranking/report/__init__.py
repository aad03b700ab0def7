"""`sampan report`: what a run recorded, and what its model shows, as one HTML page."""
