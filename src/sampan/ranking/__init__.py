"""Click models: columns to keys, passes over a growing sparse table, training and scoring."""
