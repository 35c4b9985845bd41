"""Tables and lists: CSV, TSV, plain text and workbooks."""
