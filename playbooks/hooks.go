package playbooks

// installHooks adds the operator's own steps before and after an install.
func (b *builder) installHooks() {}

// upgradeHooks adds those around each node's upgrade.
func (b *builder) upgradeHooks(*hop) {}
