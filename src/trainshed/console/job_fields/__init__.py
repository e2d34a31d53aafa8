"""Between a job file and the fields of a form. Pure functions.

The job file's data is the form's only state. A field reads its part of that, and an edit rewrites that part alone,
so whatever the user does not touch stays as it was given.
"""
