"""Tables, BIDS folders, settings and variables: what the user gives, read and checked."""
