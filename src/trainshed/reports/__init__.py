"""An evaluation's report as files for people: tables, and one page. No I/O."""
