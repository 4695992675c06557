"""Reading a table, whatever file holds it. The steps, in order:

1. `text_file`, `workbook` and `json_file` turn a file into a `Grid` of cells.
2. `header_row` finds the header, which makes a `Sheet`, and `reading` divides its rows among videos.
3. `time_columns` and `phase_column` give the columns their roles. `headers` says what a column's name means.
4. `times` reads the frame numbers or times.

`cholec.data.annotations` takes these steps, and `cholec.data.intervals` makes a track of the rows.
"""
