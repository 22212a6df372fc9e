tokenizer_tests = {'to_gguf': {}, 'sentencepiece': {}, 'wordpiece': {}, 'unigram': {}, 'ranks': {}, 'from_gguf': {},
                   'diff': {}, 'damage': failing_allocations}

tokenizer_fixtures = static_library('tokenizer_fixtures', 'fixtures.c', dependencies: support_dep)
foreach name, extras : tokenizer_tests
  test('tokenizer_' + name,
    executable('test_' + name, 'test_' + name + '.c', link_with: tokenizer_fixtures, dependencies: support_dep,
      kwargs: extras),
    suite: 'tokenizer', kwargs: tap)
endforeach
