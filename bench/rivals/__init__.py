"""What a capable user could run in place of pipeops. No rival calls a kernel of ours."""
