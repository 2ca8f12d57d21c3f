//! Files in other encodings, long lines, PDFs and notebooks.

use std::fs;

use encoding_rs::{Encoding, GBK, SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};
use serde_json::json;
use volery_spec::Tool::*;

use crate::scratch::{SECRET, Scratch};

crate::tests! {
    a_legacy_encoding_is_read_searched_and_edited,
    an_edit_that_would_lose_a_character_is_refused,
    line_ends_and_marks_do_not_hide_a_match,
    a_secret_is_masked_in_any_encoding,
    every_part_of_a_long_line_can_be_reached,
    a_pdf_is_read_by_pages,
    a_notebook_is_read_as_cells_and_outputs,
    a_cell_is_edited_and_the_rest_of_the_notebook_stays,
}

fn encoded(encoding: &'static Encoding, text: &str) -> Vec<u8> {
    encoding.encode(text).0.into()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect()
}

fn grep(scratch: &Scratch, pattern: &str) -> String {
    scratch.ok(Grep, json!({"pattern": pattern, "output_mode": "content"}))
}

fn a_legacy_encoding_is_read_searched_and_edited() {
    let scratch = Scratch::new();
    for (encoding, line, word, other) in [
        (WINDOWS_1252, "Le café coûte très cher", "café", "thé"),
        (WINDOWS_1251, "Цапля стоит в холодной воде", "Цапля", "Утка"),
        (SHIFT_JIS, "// 設定ファイルを読み込んで表示する", "表示", "確認"),
        (GBK, "这是一个简体中文的文件。", "文件", "说明"),
        (GBK, "<meta charset=gbk>白鹭", "鹭", "鹤"),
        (WINDOWS_1251, "<?xml version='1.0' encoding='cp1251'?><a>я</a>", "я", "ю"),
    ] {
        let text = format!("{line}\r\nend\r\n");
        let file = scratch.give("file", encoded(encoding, &text));
        let page = format!(
            "[not UTF-8, so read as {}, the likeliest encoding]\n1: {line}\n2: end\n",
            encoding.name()
        );
        assert_eq!(scratch.ok(FileRead, json!({"path": "file"})), page);
        assert_eq!(grep(&scratch, word), format!("file:1:{line}\n"));
        scratch.ok(FilePatch, json!({"path": "file", "search": word, "replace": other}));
        assert_eq!(fs::read(&file).unwrap(), encoded(encoding, &text.replace(word, other)));
        scratch.ok(FileWrite, json!({"path": "file", "content": format!("{line}\nend\n")}));
        assert_eq!(fs::read(&file).unwrap(), encoded(encoding, &text));
    }
}

fn an_edit_that_would_lose_a_character_is_refused() {
    let scratch = Scratch::new();
    let stray = ["a\nMöwe und Krähe ".as_bytes(), b"\xff\n"].concat();
    for (content, replace, expected) in [
        (&b"Le caf\xe9 a"[..], "鷺", "is in windows-1252, which has no `鷺`"),
        (&stray, "b", "line 2 has bytes that are not valid UTF-8"),
        (b"a\0b\0", "b", "UTF-16 with no byte order mark"),
    ] {
        let file = scratch.give("file", content);
        let edit = json!({"path": "file", "search": "a", "replace": replace, "replaceAll": true});
        scratch.fails(FilePatch, edit, expected);
        assert_eq!(fs::read(file).unwrap(), content);
    }
    scratch.fails(Grep, json!({"pattern": "a", "path": "file"}), "no byte order mark");
    scratch.give("file", stray);
    let page = scratch.ok(FileRead, json!({"path": "file"}));
    assert!(page.contains("2: Möwe und Krähe \u{FFFD}\n[not valid UTF-8"), "{page}");
    scratch.fails(FileWrite, json!({"path": "file", "content": "new"}), "not valid UTF-8");
}

fn line_ends_and_marks_do_not_hide_a_match() {
    let scratch = Scratch::new();
    for content in ["\u{feff}é\r\nb\r\n".into(), utf16("é\r\nb\r\n")] {
        scratch.give("file", content);
        assert_eq!(grep(&scratch, "^é$"), "file:1:é\n");
        assert_eq!(grep(&scratch, r"b\r$"), "file:2:b\n");
        assert_eq!(scratch.ok(Grep, json!({"pattern": r"é\nb", "multiline": true})), "file\n");
    }
    // Some reads end between a CR and its LF.
    scratch.give("file", "a\r\n".repeat(400_000));
    let count = scratch.ok(Grep, json!({"pattern": "^a$", "output_mode": "count"}));
    assert_eq!(count, "file:400000\n");
}

fn a_secret_is_masked_in_any_encoding() {
    let scratch = Scratch::new().in_checkout();
    let password = "Zk8qüberKrähe7Xw";
    scratch.give(".env", encoded(WINDOWS_1252, &format!("DB_PASSWORD={password}\n")));
    let text = format!("für {password} {SECRET}\n");
    for content in [encoded(WINDOWS_1252, &text), utf16(&text), text.into()] {
        scratch.give("log", content);
        let read = scratch.ok(FileRead, json!({"path": "log"}));
        for said in [read, grep(&scratch, "für")] {
            assert!(said.contains("für [secret] [secret]\n"), "{said}");
        }
    }
    assert!(scratch.ok(Shell, json!({"command": "cat .env"})).contains("=[secret]\n"));
}

fn every_part_of_a_long_line_can_be_reached() {
    let scratch = Scratch::new();
    let line: String = (0..6000).map(|n| format!("{n}漢🦀,")).collect();
    scratch.give("file", format!("a\r\n{line}\r\nb\r\n"));
    let mut page = scratch.ok(FileRead, json!({"path": "file", "offset": 2}));
    let mut whole = String::new();
    loop {
        let first = page.lines().next().unwrap();
        whole += first.trim_start_matches("2: ").trim_end_matches(" [line cut]");
        let Some((_, rest)) = page.split_once("continue it with offset 2 and column ") else {
            break;
        };
        let column = rest.split(']').next().unwrap();
        let next = json!({"path": "file", "offset": 2, "column": column, "maxBytes": 9999});
        page = scratch.ok(FileRead, next);
    }
    assert!(whole == line && page.ends_with("[more follows: continue with offset 3]"));
    for column in [3, 20_000] {
        scratch.fails(
            FileRead,
            json!({"path": "file", "column": column}),
            "past the end of line 1",
        );
    }

    let found = grep(&scratch, ",5000漢");
    assert!(found.starts_with("file:2:[from column ") && found.contains(",5000漢"), "{found}");

    scratch.give("file", format!("{}{SECRET}end", "x".repeat(20_000)));
    for column in 19_990..20_030 {
        let page = scratch.ok(FileRead, json!({"path": "file", "column": column, "maxBytes": 12}));
        let part = page.lines().next().unwrap().replace("[secret]", "").replace(" [line cut]", "");
        assert!(part.trim_start_matches("1: ").chars().all(|it| "xend".contains(it)), "{page}");
    }
}

/// A PDF with a page for each content stream.
pub fn pdf(pages: &[&str]) -> String {
    let kids: String = (0..pages.len()).map(|page| format!("{} 0 R ", 4 + 2 * page)).collect();
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".into(),
        format!("<< /Type /Pages /Kids [{kids}] /Count {} >>", pages.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>".into(),
    ];
    for content in pages {
        objects.push(format!(
            "<< /Type /Page /MediaBox [0 0 600 800] /Contents {} 0 R /Parent 2 0 R \
             /Resources << /Font << /F 3 0 R >> >> >>",
            objects.len() + 2
        ));
        objects.push(format!("<< /Length {} >>\nstream\n{content}\nendstream", content.len()));
    }
    pdf_of(&objects)
}

pub fn pdf_of(objects: &[String]) -> String {
    let (mut file, mut table) = ("%PDF-1.4\n".to_owned(), "0000000000 65535 f \n".to_owned());
    for (index, object) in objects.iter().enumerate() {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{} 0 obj\n{object}\nendobj\n", index + 1);
    }
    let (size, start) = (objects.len() + 1, file.len());
    format!(
        "{file}xref\n0 {size}\n{table}trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{start}\n%%EOF"
    )
}

fn a_pdf_is_read_by_pages() {
    let page = |font: &str, text: &str| format!("BT /{font} 12 Tf 70 700 Td ({text}) Tj ET");
    let scratch = Scratch::new();
    let file = pdf(&[
        &page("F", "Wren"),
        "",
        &page("Missing", "Owl"),
        &page("F", SECRET),
        &page("F", "Heron"),
    ]);
    scratch.give("paper", &file);
    assert_eq!(
        scratch.ok(FileRead, json!({"path": "paper", "limit": 8})),
        "1: [page 1 of 5]\n2: Wren\n3: [page 2 of 5]\n4: [this page holds no text, and may be a scan]\n\
         5: [page 3 of 5]\n6: [this page cannot be read]\n7: [page 4 of 5]\n8: [secret]\n\
         [more follows: continue with offset 9]"
    );
    for pages in [json!(5), json!("5-"), json!("5-9")] {
        let last = scratch.ok(FileRead, json!({"path": "paper", "pages": pages}));
        assert_eq!(last, "1: [page 5 of 5]\n2: Heron\n");
    }
    scratch.fails(FileRead, json!({"path": "paper", "pages": "6"}), "its last page is 5");
    let search = json!({"pattern": "Heron", "path": "paper", "-B": 1});
    assert_eq!(scratch.ok(Grep, search), "paper-9-[page 5 of 5]\npaper:10:Heron\n");

    scratch.fails(
        FilePatch,
        json!({"path": "paper", "search": "Wren", "replace": "W"}),
        "is a PDF",
    );
    scratch.fails(FileWrite, json!({"path": "paper", "content": "Wren"}), "is a PDF");
    assert_eq!(scratch.content("paper"), file);
    scratch.give("paper", "%PDF-1.4\nnonsense");
    scratch.fails(FileRead, json!({"path": "paper"}), "is a PDF that cannot be read");
}

const NOTEBOOK: &str = r##"{
 "cells": [
  {"cell_type": "markdown", "source": "# Caf\u00e9"},
  {
   "cell_type": "code",
   "outputs": [
    {"output_type": "stream", "text": ["n = 3\n"]},
    {"output_type": "display_data", "data": {"text/plain": ["<Figure>"], "image/png": "iVBORw0KGgoAAAANSUhEUgAAAAMAAAAC\n"}},
    {"output_type": "error", "ename": "KeyError", "evalue": "owl", "traceback": ["\u001b[31mline 2\u001b[0m"]}
   ],
   "source": [
    "n = 3\n",
    "print(\"n =\", n)"
   ]
  },
  {"cell_type": "code", "outputs": [], "source": []}
 ],
 "metadata": {"scale": 1.50},
 "nbformat": 4
}
"##;

fn a_notebook_is_read_as_cells_and_outputs() {
    let scratch = Scratch::new();
    scratch.give("a.ipynb", NOTEBOOK);
    let page = scratch.call(FileRead, json!({"path": "a.ipynb"}));
    assert_eq!(
        page.text,
        "1: [cell 1, markdown]\n2: # Café\n3: [cell 2, code]\n4: n = 3\n5: print(\"n =\", n)\n\
         6: [output]\n7: n = 3\n8: [output]\n9: <Figure>\n10: [an image, which a read from offset 10 shows]\n\
         11: [error]\n12: KeyError: owl\n13: line 2\n14: [cell 3, code]\n15: \n"
    );
    assert_eq!(page.image, None);
    let figure = scratch.call(FileRead, json!({"path": "a.ipynb", "offset": 10}));
    assert!(figure.image.is_some() && figure.text.contains("3x2 pixels"), "{}", figure.text);
    assert_eq!(grep(&scratch, "\"n =\""), "a.ipynb:5:print(\"n =\", n)\n");
    assert!(scratch.ok(FileRead, json!({"path": "a.ipynb", "raw": true})).contains("\"nbformat\""));
    scratch.give("a.ipynb", "<<<<<<< ours\n{}");
    assert_eq!(scratch.ok(FileRead, json!({"path": "a.ipynb"})), "1: <<<<<<< ours\n2: {}\n");
}

fn a_cell_is_edited_and_the_rest_of_the_notebook_stays() {
    let scratch = Scratch::new().in_checkout();
    let edit = |search, replace| json!({"path": "a.ipynb", "search": search, "replace": replace});
    scratch.give("a.ipynb", NOTEBOOK);
    scratch.ok(FilePatch, edit("n = 3", "n = 4\nm = \"a\""));
    let edited =
        NOTEBOOK.replace("\n    \"n = 3\\n\",", "\n    \"n = 4\\n\",\n    \"m = \\\"a\\\"\\n\",");
    assert_eq!(scratch.content("a.ipynb"), edited);

    scratch.fails(FilePatch, edit("print(\"n =\", m)", ""), "nearest text is at line 6");
    scratch.fails(FilePatch, edit("\"nbformat\": 4", "\"nbformat\": four"), "no valid notebook");
    scratch.ok(FilePatch, edit("\"scale\": 1.50", "\"scale\": 2"));
    let replace = json!({"path": "a.ipynb", "content": "[cell 1, code]\nn = 5\n"});
    scratch.ok(FileRead, json!({"path": "a.ipynb"}));
    scratch.fails(FileWrite, replace.clone(), "a read with `raw`");
    scratch.ok(FileRead, json!({"path": "a.ipynb", "raw": true}));
    scratch.fails(FileWrite, replace, "no valid notebook");
    assert_eq!(scratch.content("a.ipynb"), edited.replace("1.50", "2"));
}
