#compdef spray
_spray() {
	local -a offers
	offers=(${(f)"$($words[1] __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
	offers=("${(@)offers/$'\t'/:}")
	if (($#offers)); then _describe spray offers; else _files; fi
}
if [[ $funcstack[1] == _spray ]]; then _spray; else compdef _spray spray; fi
