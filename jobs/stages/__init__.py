"""The stages of the job: listen, extract, aggregate. A `_worker` runs in a child process."""
