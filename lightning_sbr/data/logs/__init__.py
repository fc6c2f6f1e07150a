"""Users' own clicks: files -> tables -> columns and times -> sessions -> a split."""
