package backup

import (
	"bytes"
	"os"
	"testing"

	"filippo.io/age"
)

func TestAnEncryptedBackupOpensOnlyWholeAndWithItsKey(t *testing.T) {
	key, other := must(age.GenerateX25519Identity()), must(age.GenerateX25519Identity())
	want, file := sample(t), written(t, nil)
	fails(t, want.Write(file, false, must(ParseRecipients(key.Recipient().String()))...), "")
	sealed := must(os.ReadFile(file))
	same(t, bytes.HasPrefix(sealed, []byte("age-encryption.org/v1\n")), true)

	got := must(Open(file, other, key))
	defer got.Close()
	same(t, got.Digest, want.Digest)
	same(t, got.Keys, want.Keys)

	_, err := Open(file)
	fails(t, err, "--identity")
	_, err = Open(file, other)
	fails(t, err, "key")
	for _, length := range []int{60, 200, len(sealed) / 2, len(sealed) - 1} {
		_, err = Open(written(t, sealed[:length]), key)
		fails(t, err, "cut short")
	}
	_, err = Replaceable(file, false)
	fails(t, err, "add --overwrite")
}
