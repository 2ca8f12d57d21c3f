//! Carries the indentation of a model's lines over to the file's.

/// Pairs of an indentation in the search and the file's on the same line, shallowest first.
pub(super) struct Indentation<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Indentation<'a> {
    /// `None` if the two nest their lines differently, since then the model has misread the code.
    pub fn of(mut pairs: Vec<(&'a str, &'a str)>) -> Option<Self> {
        pairs.sort_by_key(|pair| (pair.0.len(), *pair));
        pairs.dedup();
        let deepens =
            |it: &[(&str, &str)]| it[0].0.len() < it[1].0.len() && it[0].1.len() < it[1].1.len();
        let indentation = Self(pairs);
        (indentation.is_same() || indentation.0.windows(2).all(deepens)).then_some(indentation)
    }

    fn is_same(&self) -> bool {
        self.0.iter().all(|(given, real)| given == real)
    }

    /// Whether every line of the file has this much more than the search's.
    pub fn is_shifted_by(&self, shift: &str) -> bool {
        !self.0.is_empty()
            && self.0.iter().all(|(given, real)| real.strip_prefix(shift) == Some(given))
    }

    /// The file's indentation for a line of the replacement. `None` if the search does not tell.
    pub fn in_file(&self, given: &str) -> Option<String> {
        if self.is_same() {
            return Some(given.into());
        }
        if let Some((_, real)) = self.0.iter().find(|(known, _)| *known == given) {
            return Some((*real).into());
        }
        let given_unit = only_character(self.0.iter().map(|it| it.0).chain([given]))?;
        let real_unit = only_character(self.0.iter().map(|it| it.1))?.or(given_unit)?;
        let is_same_unit = given_unit.is_none_or(|it| it == real_unit);

        let width = |text: &str| text.len().cast_signed();
        let points: Vec<_> =
            self.0.iter().map(|(given, real)| (width(given), width(real))).collect();
        let &(x, y) = points.first()?;
        let (run, rise) = match points.get(1) {
            Some((next_x, next_y)) => (next_x - x, next_y - y),
            // One depth does not tell a shift from a scale, and they differ on where a block ends.
            None if width(given) < x => return None,
            None if is_same_unit => (1, 1),
            None if x > 0 && y > 0 => (x, y),
            None => return None,
        };
        let scaled = |given: isize| {
            let risen = (given - x) * rise;
            (risen % run == 0).then_some(y + risen / run)
        };
        points.iter().all(|&(given, real)| scaled(given) == Some(real)).then_some(())?;
        Some(real_unit.to_string().repeat(scaled(width(given))?.try_into().ok()?))
    }
}

/// `None` if they mix tabs and spaces, and `Some(None)` if all are empty.
fn only_character<'a>(indents: impl Iterator<Item = &'a str>) -> Option<Option<char>> {
    let mut all = indents.flat_map(str::chars);
    let first = all.next();
    all.all(|it| Some(it) == first && it.is_ascii()).then_some(first)
}
