"""Everything that is checked and pinned before a search starts or resumes."""
