"""Reading a table in steps: a file's cells (`formats`), its header (`sheet`), its columns' roles and its times."""
