package cli

func bundleCommands() []*command { return nil }
