# Each is the first stage's recipe of that name.
tuned: {}
paper: {}
