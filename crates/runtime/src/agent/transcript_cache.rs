//! The conversations of agents that have just gone quiet. In a busy team they soon wake again, and
//! reading a conversation from the journal for each message would cost the square of its length.

use std::collections::{BTreeMap, HashMap};

use volery_spec::AgentId;

use super::transcript::Transcript;

const MOST_BYTES: u64 = 32 << 20;
/// Many small transcripts would fragment the heap, and keep its pages from going back to the system.
const MOST_AGENTS: usize = 512;

#[derive(Default)]
pub(super) struct TranscriptCache {
    /// By the number of their last event, so the first has been quiet longest.
    transcripts: BTreeMap<u64, (AgentId, Transcript)>,
    last_seqs: HashMap<AgentId, u64>,
    bytes: u64,
}

impl TranscriptCache {
    pub fn keep(&mut self, agent: AgentId, transcript: Transcript) {
        self.take(&agent);
        self.bytes += transcript.footprint();
        self.last_seqs.insert(agent.clone(), transcript.last_seq);
        self.transcripts.insert(transcript.last_seq, (agent, transcript));
        while (self.bytes > MOST_BYTES || self.last_seqs.len() > MOST_AGENTS)
            && let Some((oldest, _)) = self.transcripts.values().next()
        {
            self.take(&oldest.clone());
        }
    }

    pub fn take(&mut self, agent: &AgentId) -> Option<Transcript> {
        let (_, transcript) = self.transcripts.remove(&self.last_seqs.remove(agent)?)?;
        self.bytes -= transcript.footprint();
        Some(transcript)
    }
}

#[cfg(test)]
mod tests {
    use volery_store::Writer;

    use super::super::transcript::TranscriptKey;
    use super::*;

    fn kept(sizes: &[u64]) -> Vec<bool> {
        let journal = Writer::open(":memory:".as_ref()).unwrap();
        let agent = |place: usize| AgentId::from(format!("a{place}").as_str());
        let mut cache = TranscriptCache::default();
        for (place, bytes) in sizes.iter().enumerate() {
            let key = TranscriptKey { digest: None, window: 1000 };
            let mut transcript = Transcript::load(&agent(place), key, &journal).unwrap();
            (transcript.last_seq, transcript.bytes) = (place as u64, *bytes);
            cache.keep(agent(place), transcript);
        }
        (0..sizes.len()).map(|place| cache.take(&agent(place)).is_some()).collect()
    }

    #[test]
    fn the_longest_quiet_make_room() {
        assert_eq!(kept(&[MOST_BYTES / 3; 3]), [false, true, true]);
        assert_eq!(kept(&[1, MOST_BYTES]), [false, false]);
        assert_eq!(kept(&[1; MOST_AGENTS + 1])[..2], [false, true]);
    }
}
