"""From files, data frames and dicts to matrices, and from predictions back into files.

1. A `Preparation` is inferred from the training rows, and saved with the model.
2. Any source is read into values: for each row and input, a number or the position of a level.
3. `Encoder.matrix` fills the blanks among those values, and lays out their levels and parts.

A part is a further column that is derived from an input, such as a date's weekday.

| Step | Files | Frames and dicts | Arrays |
|---|---|---|---|
| To cells | `opening`, `grid`, `layout` | `frames` | |
| To a preparation | `columns`, `inference` | `frame_inputs` | `arrays` |
| To values | `matrices`, `conventions` | `series` | `arrays` |

They share the rules of `placeholders`, `identifiers`, `zones` and `encodings`.

Bad input raises `ValueError`. Whatever was done to a file comes back as notices: plain strings,
which may quote the user's text and so need escaping wherever they are shown.

Polars is slow to import, so frames and arrays import it only to make sense of text.
"""
