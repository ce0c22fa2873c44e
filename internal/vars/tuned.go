package vars

// Tunes reports whether any of a plugin's variables asks for something other than its default.
func (r *Reader) Tunes(plugin PluginNames) bool {
	for name := range r.Origins {
		if MatchesAny(name, plugin.All) && harmless(name) == "" {
			if _, asks := r.asksOfPlugin(name); asks {
				return true
			}
		}
	}
	return false
}
