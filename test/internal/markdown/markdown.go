// Package markdown reads the links, anchors, code blocks and comments of a page, as GitHub shows them.
package markdown

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

// Page is a parsed Markdown file.
type Page struct {
	// Links are the destinations of its links and images.
	Links []string
	// Anchors are those of its headings.
	Anchors map[string]bool
	// Blocks are its code blocks, and the HTML comments that start a line, in order.
	Blocks []Block
}

// Block is a code block or an HTML comment.
type Block struct {
	Line      int
	IsComment bool
	Language  string
	Text      string
}

// Parse reads a page.
func Parse(source []byte) *Page {
	page := &Page{Anchors: map[string]bool{}}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	walk(document, func(node ast.Node) {
		switch node := node.(type) {
		case *ast.Link:
			page.Links = append(page.Links, string(node.Destination))
		case *ast.Image:
			page.Links = append(page.Links, string(node.Destination))
		case *ast.Heading:
			page.addAnchor(plainText(node, source))
		case *ast.CodeBlock:
			page.Blocks = append(page.Blocks, blockOf(node, source))
		case *ast.FencedCodeBlock:
			block := blockOf(node, source)
			block.Language = string(node.Language(source))
			page.Blocks = append(page.Blocks, block)
		case *ast.HTMLBlock:
			if node.HTMLBlockType == ast.HTMLBlockType2 {
				page.Blocks = append(page.Blocks, commentOf(node, source))
			}
		}
	})
	return page
}

func walk(root ast.Node, visit func(ast.Node)) {
	visit(root)
	for child := root.FirstChild(); child != nil; child = child.NextSibling() {
		walk(child, visit)
	}
}

func plainText(root ast.Node, source []byte) string {
	var all strings.Builder
	walk(root, func(node ast.Node) {
		if node, isText := node.(*ast.Text); isText {
			all.Write(node.Value(source))
		}
	})
	return all.String()
}

// addAnchor adds GitHub's anchor for a heading: in lower case, without punctuation, and numbered if it is repeated.
func (p *Page) addAnchor(heading string) {
	base := strings.Map(func(r rune) rune {
		switch {
		case r == ' ':
			return '-'
		case r == '-' || r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r):
			return unicode.ToLower(r)
		}
		return -1
	}, heading)
	anchor := base
	for n := 1; p.Anchors[anchor]; n++ {
		anchor = fmt.Sprintf("%s-%d", base, n)
	}
	p.Anchors[anchor] = true
}

func blockOf(node ast.Node, source []byte) Block {
	block := Block{Text: string(node.Lines().Value(source))}
	if node.Lines().Len() > 0 {
		block.Line = 1 + bytes.Count(source[:node.Lines().At(0).Start], []byte("\n"))
	}
	return block
}

func commentOf(node *ast.HTMLBlock, source []byte) Block {
	block := blockOf(node, source)
	if node.HasClosure() {
		block.Text += string(node.ClosureLine.Value(source))
	}
	_, inside, _ := strings.Cut(block.Text, "<!--")
	inside, _, _ = strings.Cut(inside, "-->")
	block.IsComment = true
	block.Text = strings.TrimSpace(inside)
	return block
}
