foreach name : ['dump', 'keeping', 'outputs', 'reports', 'usage']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: support_dep),
    suite: 'cli', kwargs: tap)
endforeach

test('answers', executable('test_answers', 'test_answers.c', dependencies: downloads_dep), suite: 'cli', kwargs: tap)

subdir('batch')
