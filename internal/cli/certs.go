package cli

func certsCommands() []*command { return nil }
