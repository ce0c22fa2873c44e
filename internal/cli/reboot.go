package cli

func rebootCommands() []*command { return nil }
