"""The arguments of every command. Each imports its own module only when it runs, so that --help is quick."""
