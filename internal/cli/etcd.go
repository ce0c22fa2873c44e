package cli

func etcdCommands() []*command { return nil }
