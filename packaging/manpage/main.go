// Manpage prints spray's man page. Its argument is the version.
package main

import (
	"log"
	"os"
	"strings"

	"github.com/cpuguy83/go-md2man/v2/md2man"

	"github.com/spray/spray/internal/cli"
)

func main() {
	manual := cli.Manual(cli.Build{Version: strings.Join(os.Args[1:], " ")})
	if _, err := os.Stdout.Write(md2man.Render([]byte(manual))); err != nil {
		log.Fatal(err)
	}
}
