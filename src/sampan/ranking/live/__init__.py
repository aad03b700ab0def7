"""A click model as a server has it: mapped rows, and one published version after another."""
