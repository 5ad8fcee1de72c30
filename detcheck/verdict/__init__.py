"""Every rule that decides a verdict, as pure functions. `judge.judge` is the way in."""
