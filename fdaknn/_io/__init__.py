"""Input and output: delimited text, Excel workbooks, R data files and long-format tables."""
