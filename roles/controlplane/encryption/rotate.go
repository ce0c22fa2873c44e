package encryption

import (
	"encoding/json"
	"errors"
	"slices"
)

// Rotate returns the four configurations of a rotation to a new key of that name: the present one; one that also reads with the new key;
// one that writes with it; and one without the old keys.
func Rotate(present []byte, want Request, name string) ([][]byte, error) {
	f, err := parse(present)
	if err != nil {
		return nil, err
	}
	fresh := []provider{newKey(want, name)}
	reads, writes, only := f, f, f
	for i, r := range f.Rules {
		if slices.ContainsFunc(r.Providers, func(p provider) bool { return p["kms"] != nil }) {
			return nil, errors.New("the API servers use a KMS, whose keys are rotated in the KMS")
		}
		if len(r.keyed()) == 0 {
			continue
		}
		plain := slices.DeleteFunc(slices.Clone(r.Providers), func(p provider) bool { return !p.plain() })
		if r.Providers[0].plain() { // it only reads, so its objects will need no key
			only = only.with(i, rule{r.Resources, plain})
			continue
		}
		reads = reads.with(i, rule{r.Resources, joined(r.keyed(), fresh, plain)})
		writes = writes.with(i, rule{r.Resources, joined(fresh, r.keyed(), plain)})
		only = only.with(i, rule{r.Resources, joined(fresh, plain)})
	}
	return [][]byte{present, reads.text(), writes.text(), only.text()}, nil
}

// joined returns the providers in their order, with the keys of each kind in one. An old API server tries only the first of a kind.
func joined(lists ...[]provider) (all []provider) {
	for _, p := range slices.Concat(lists...) {
		for kind, settings := range p {
			i := slices.IndexFunc(all, func(other provider) bool { return other[kind] != nil })
			if i < 0 {
				all = append(all, p)
			} else if !p.plain() {
				var has, more keyList
				_, _ = json.Unmarshal(all[i][kind], &has), json.Unmarshal(settings, &more) // parse has checked both
				settings, _ = json.Marshal(keyList{append(has.Keys, more.Keys...)})
				all[i] = provider{kind: settings}
			}
		}
	}
	return all
}
