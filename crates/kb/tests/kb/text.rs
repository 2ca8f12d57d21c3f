use volery_kb::Error;

use crate::notes::*;

#[tokio::test]
async fn a_hit_names_its_line_and_the_headings_above_it() {
    let note = "\u{feff}---\ntitle: \"Garden\"\ntags: [spring]\n---\nPreamble.\n\n# Birds\n\n## The `wren`\n\n\
                ```sh\n# not a heading\n```\n\nIt sings.\nIt eats spiders.\n\nOwls\n----\nThey hoot.\n";
    let notes = ScratchNotes::with(&[("a.md", &note.replace('\n', "\r\n"))]);
    let hits = notes.hits("spiders").await;
    assert_eq!(
        hits[0].to_string(),
        "notes/a.md:16  Garden > Birds > The wren\n    It eats spiders."
    );
    assert_eq!(notes.hits("hoot").await[0].heading, "Garden > Birds > Owls");
    for (query, location) in
        [("spring", "a.md:3"), ("preamble", "a.md:5"), ("hoot", "a.md:20"), ("tags", "")]
    {
        assert_eq!(notes.find(query).await, location, "{query}");
    }
}

#[tokio::test]
async fn a_word_deep_in_a_long_section_or_line_is_in_the_snippet() {
    let note = "filler line\n".repeat(500) + &"汉".repeat(5000) + "needle" + &"字".repeat(5000);
    let hits = ScratchNotes::with(&[("a.md", &note)]).hits("needle").await;
    assert_eq!(locations(&hits), "a.md:501");
    assert!(hits[0].snippet.contains("needle") && hits[0].snippet.chars().count() <= 320);
}

#[tokio::test]
async fn chinese_and_japanese_are_found_at_any_length() {
    let notes = ScratchNotes::with(&[
        ("zh.md", "# 笔记\n我们用Rust写了数据库索引。\n猫在睡觉。"),
        ("ja.md", "# メモ\n東京でガラスのコップを買った。"),
    ]);
    for (query, location) in [
        ("猫", "zh.md:3"),
        ("索引", "zh.md:2"),
        ("数据库", "zh.md:2"),
        ("用rust写", "zh.md:2"),
        ("ＲＵＳＴ", "zh.md:2"),
        ("如何建立数据库的索引？", "zh.md:2"),
        ("猫吃什么", "zh.md:3"),
        ("東京", "ja.md:2"),
        ("ｶﾞﾗｽ", "ja.md:2"),
        ("コップはどこで買いましたか", "ja.md:2"),
        ("京都", ""),
        ("カ", ""),
    ] {
        assert_eq!(notes.find(query).await, location, "{query}");
    }
}

#[tokio::test]
async fn a_question_finds_notes_with_some_of_its_words_in_any_form() {
    let notes = ScratchNotes::with(&[
        ("keys.md", "Intro.\nKeys are rotated at the Café Straße."),
        ("other.md", "What do I do with the keys?"),
        ("none.md", "How is the weather?"),
    ]);
    assert_eq!(notes.find("How do I rotate the signing key?").await, "keys.md:2 other.md:1");
    for query in [
        "CAFE",
        "cafe\u{301}",
        "strasse",
        "\"café",
        "café* NOT",
        "body:café",
        "NEAR(café",
        "-café\0",
    ] {
        assert_eq!(notes.find(query).await, "keys.md:2", "{query}");
    }
    let empty = notes.note_index.search(" *\" ", None, None).await;
    assert!(matches!(empty, Err(Error::EmptyQuery)));
}

#[tokio::test]
async fn a_very_common_word_still_decides_among_the_passages_with_a_rare_one() {
    let filler = "# Day\nrain\n".repeat(5000) + &"# Day\nsun\n".repeat(9000);
    let notes =
        ScratchNotes::with(&[("a.md", "wren fog"), ("b.md", "wren rain"), ("log.md", &filler)]);
    assert_eq!(notes.find("wren rain").await, "b.md:1 a.md:1");
    assert_eq!(notes.hits("dodo rain").await.len(), 8);
}
